"""What training any field needs: batches of rays, samples along them, an encoding, an optimiser and a loop."""
