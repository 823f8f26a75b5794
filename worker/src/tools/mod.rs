//! The tools of a native session.
