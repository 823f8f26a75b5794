//! Errors that nothing has handled.

use std::collections::{HashMap, HashSet};

use convoke_proto::{ItemFailed, Location};
use rquickjs::{Ctx, Persistent, Value};

use super::host::Host;

type Kept = Persistent<Value<'static>>;

#[derive(Default)]
pub(super) struct Rejections {
    /// For each rejected promise that has no handler, its turn and its reason.
    unhandled: HashMap<Kept, (u64, Kept)>,
    turns: u64,
    reported: HashSet<Kept>,
    /// The first error seen after a limit was breached. Its stack shows where the script was.
    culprit: Option<Kept>,
}

impl Rejections {
    pub(super) fn mark_reported(&mut self, error: Value<'_>) {
        self.reported.insert(keep(error));
    }
}

fn keep(value: Value<'_>) -> Kept {
    Persistent::save(&value.ctx().clone(), value)
}

impl Host {
    pub(super) fn track_rejection<'js>(&self, promise: Value<'js>, reason: Value<'js>, is_handled: bool) {
        let mut rejections = self.rejections.borrow_mut();
        if self.meter.is_breached() {
            rejections.culprit.get_or_insert_with(|| keep(reason));
        } else if is_handled {
            rejections.unhandled.remove(&keep(promise));
        } else {
            rejections.turns += 1;
            let turn = rejections.turns;
            rejections.unhandled.insert(keep(promise), (turn, keep(reason)));
        }
    }

    pub(super) fn breach_location(&self, ctx: &Ctx<'_>) -> Option<Box<Location>> {
        let culprit = self.rejections.borrow_mut().culprit.take()?;
        self.location_of(ctx, &culprit.restore(ctx).ok()?)
    }

    pub(super) fn unhandled_rejections(&self, ctx: &Ctx<'_>) -> Vec<ItemFailed> {
        let Rejections { unhandled, mut reported, .. } = self.rejections.take();
        let mut reasons: Vec<_> = unhandled.into_values().collect();
        reasons.sort_unstable_by_key(|(turn, _)| *turn);
        let mut items = Vec::new();
        for (_, kept) in reasons {
            let Ok(reason) = kept.clone().restore(ctx) else { continue };
            // One error can reject many promises.
            if reason.is_object() && !reported.insert(kept) {
                continue;
            }
            let explained = self.explain(ctx, &reason);
            if !explained.delivered {
                self.meter.charge(prost::Message::encoded_len(&explained.failure));
                items.push(ItemFailed { label: "unhandled rejection".to_owned(), failure: Some(explained.failure) });
            }
            if self.meter.is_breached() {
                break;
            }
        }
        items
    }
}
