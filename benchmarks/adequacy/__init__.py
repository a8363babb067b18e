"""What diversity and coverage are worth on MNIST."""
