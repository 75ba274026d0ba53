package main

func Example() {
	main()
	// Output:
	// paying 41 again: the order does not wait for payment
	// please pay order 42
}
