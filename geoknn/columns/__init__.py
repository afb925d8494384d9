"""What cells and names mean. This layer knows no file and no flag."""
