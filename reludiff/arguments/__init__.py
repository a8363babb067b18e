"""What the command line and a batch's columns share: values as text, and naming a region."""
