"""Each turns a problem into a smaller one, and knows the way back."""
