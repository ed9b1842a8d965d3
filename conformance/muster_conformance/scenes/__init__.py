"""What the steps of one running case act on: its folder, variables, requests and callbacks."""
