"""What every package shares: checks at the door, files, threads, device arrays and phrases."""
