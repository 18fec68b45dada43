"""The client's side of placement: planning on a live cluster, groups, pools and fallback."""
