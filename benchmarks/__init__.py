"""What only this project measures. The wheel leaves it out."""
