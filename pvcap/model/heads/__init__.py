"""The heads that detect, caption and ground. Each of the three has a package of its own."""
