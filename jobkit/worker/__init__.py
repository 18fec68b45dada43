"""What runs on a node. Every job pays for these imports, so they stay few and light."""
