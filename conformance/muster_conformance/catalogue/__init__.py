"""What the suite can ask: the requirements, and the cases that test them."""
