package main

func Example() {
	main()
	// Output: ada has spent 1500
}
