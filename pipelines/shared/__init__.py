"""What the demos share: reading users' files, the splits, and the common nodes."""
