use crate::Role;

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::Unspecified => "unknown",
            Self::Viewer => "viewer",
            Self::Runner => "runner",
            Self::Worker => "worker",
            Self::Admin => "admin",
        }
    }
}
