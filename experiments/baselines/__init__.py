"""What the toolkit is measured against: sequential C, and the libraries its users have."""
