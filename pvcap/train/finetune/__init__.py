"""Fine-tuning the included model on a few scans, with their own classes."""
