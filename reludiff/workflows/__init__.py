"""What is built on the verifier: regions by name, lists of instances, and compression."""
