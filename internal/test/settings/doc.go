// Package settings tests the stores on servers with unusual but legal settings. It has only tests.
package settings
