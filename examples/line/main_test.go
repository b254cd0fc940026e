package main

func Example() {
	main()
	// Output: y = 2.00x + 1.00
}
