"""What is asked about two networks, and what comes back: plain data, checked."""
