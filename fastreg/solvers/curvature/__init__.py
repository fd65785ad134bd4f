"""Models of the loss's curvature. Each proposes steps, and some can prove the gap."""
