//! Git workspaces: private checkouts, merging their work back, and telling whether a tree has changed.
