"""The kernel perceptron: its support rows, its epochs, and learning on once the budget is full."""
