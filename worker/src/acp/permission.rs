//! Answering an agent that asks before it acts. The kernel enforces the sandbox whether it asks or not.

use agent_client_protocol::v1::schema::{
    PermissionOption, PermissionOptionKind, RequestPermissionOutcome, RequestPermissionResponse,
    SelectedPermissionOutcome, ToolCall, ToolKind,
};

use crate::sandbox::Policy;

/// This blocks.
pub(super) fn is_within(policy: &Policy, call: &ToolCall) -> bool {
    let mut paths = call.locations.iter().map(|location| location.path.to_string_lossy());
    match call.kind {
        ToolKind::Edit | ToolKind::Delete | ToolKind::Move if call.locations.is_empty() => !policy.is_read_only(),
        ToolKind::Edit | ToolKind::Delete | ToolKind::Move => paths.all(|path| policy.writable(&path).is_ok()),
        // In another mode it might stop asking.
        ToolKind::SwitchMode => false,
        _ => paths.all(|path| policy.readable(&path).is_ok()),
    }
}

/// Never "always", which an agent would write into the user's own settings.
pub(super) fn answer(options: &[PermissionOption], is_allowed: bool) -> RequestPermissionResponse {
    let of_kind = |kind| options.iter().find(|option| option.kind == kind);
    let chosen =
        of_kind(PermissionOptionKind::AllowOnce).filter(|_| is_allowed).or(of_kind(PermissionOptionKind::RejectOnce));
    RequestPermissionResponse::new(chosen.map_or(RequestPermissionOutcome::Cancelled, |option| {
        RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(option.option_id.clone()))
    }))
}
