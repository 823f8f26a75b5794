//! A turn's budget, and which turn each of the host's own subagents spends from.

use std::collections::HashMap;

use convoke_proto::{ChargePoolRequest, PoolSpend};
use serde::{Deserialize, Serialize};

use super::{Answer, prompts, refusal};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TurnBudget {
    pub(super) pool: String,
    pub(super) total: u64,
    /// By the conversation itself, and by the host's own subagents.
    pub(super) spent: PoolSpend,
}

impl TurnBudget {
    /// It holds the whole sum so far, so one that is lost or late does no harm.
    pub fn charge(&self) -> ChargePoolRequest {
        ChargePoolRequest { pool_id: self.pool.clone(), spent: Some(self.spent) }
    }

    /// Turns the answer to [`super::Event::Delegated`] into a refusal, if nothing is left.
    pub fn judge(&self, spent_by_runs: PoolSpend, answer: Answer) -> Answer {
        let spent: PoolSpend = [self.spent, spent_by_runs].into_iter().sum();
        let cause = match spent {
            PoolSpend { output, .. } if output >= self.total => {
                format!("is used up ({output} of {} tokens)", self.total)
            }
            PoolSpend { unreported: true, .. } => "cannot be kept, since a provider did not report its usage".into(),
            _ => return answer,
        };
        let notice = format!("A subagent was not started: the turn's shared output budget {cause}.");
        let reminder = Some(prompts::reminder(&[&notice, prompts::NO_MORE_AGENTS]));
        Answer { reminder, section: answer.section, status: answer.status, save: answer.save, ..refusal(&notice) }
    }
}

/// A subagent may work on after the turn that started it, and keeps that turn's budget, or its lack of one.
#[derive(Clone, Debug, Default)]
pub(super) struct Subagents {
    turn: u64,
    turn_of: HashMap<String, u64>,
    /// Of the turns that have ended.
    budgets: HashMap<u64, TurnBudget>,
}

impl Subagents {
    pub(super) fn end_turn(&mut self, budget: Option<TurnBudget>) {
        let turn = self.turn;
        self.budgets.extend(budget.filter(|_| self.turn_of.values().any(|it| *it == turn)).map(|it| (turn, it)));
        self.turn += 1;
    }

    pub(super) fn admit(&mut self, agent: &str, parent: Option<&str>) {
        let turn = parent.and_then(|parent| self.turn_of.get(parent)).copied().unwrap_or(self.turn);
        self.turn_of.insert(agent.into(), turn);
    }

    /// Absent for an agent of the present turn. One that was never admitted is taken for that.
    pub(super) fn earlier_budget(&mut self, agent: &str) -> Option<Option<&mut TurnBudget>> {
        let turn = self.turn_of.get(agent).filter(|turn| **turn != self.turn)?;
        Some(self.budgets.get_mut(turn))
    }
}
