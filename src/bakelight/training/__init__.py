"""What training any field needs: rays to learn from, samples along them, an encoding, an optimiser and a loop."""
