"""What users hand over, read into arrays and checked. It loads with NumPy alone."""
