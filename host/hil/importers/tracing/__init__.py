"""What the importers share: how layouts, functions and windows in another format become layers."""
