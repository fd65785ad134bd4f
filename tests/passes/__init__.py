"""Fixed problems whose passes over X and true gaps are pinned: see docs/testing.md."""
