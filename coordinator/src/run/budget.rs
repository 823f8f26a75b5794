//! Budgets: what a script reads of them, and whether they let another call start.

use convoke_proto::{AgentSpec, Budget, BudgetKind, ErrorCode, Failure, PoolSpend};

use super::RunState;
use crate::{
    catalog::{PriceCheck, price_problem},
    script::BudgetReading,
};

const TURN_BUDGET: &str = "the turn's shared output budget";

/// What `budget` shows: an output budget when there is one, and otherwise the token budget.
pub(super) fn reading(state: &RunState) -> BudgetReading {
    match tightest_output_budget(state) {
        Some((total, spent)) => BudgetReading { total: Some(total), spent },
        None => BudgetReading { total: state.limits().token_budget, spent: state.usage_with_reused().total() },
    }
}

/// The total and the spend of the run's own output budget or of its pool, whichever has less left.
fn tightest_output_budget(state: &RunState) -> Option<(u64, u64)> {
    let own = state.limits().output_budget.map(|total| (total, state.usage().output));
    let shared = pool(state).map(|(total, spent)| (total, spent.output));
    shared.into_iter().chain(own).min_by_key(|(total, spent)| total.saturating_sub(*spent))
}

/// The total of the run's output pool, and what all who share it have spent.
fn pool(state: &RunState) -> Option<(u64, PoolSpend)> {
    let pool = state.header().output_pool()?;
    Some((pool.total, pool.others.into_iter().chain([state.pool_share()]).sum()))
}

/// Why a call may not start, if it may not.
pub(super) fn refusal(state: &RunState, spec: &AgentSpec, is_priced: &PriceCheck) -> Option<Failure> {
    exhaustion(state, &spec.phase).or_else(|| {
        state.limits().max_cost?;
        let message = price_problem(is_priced, spec.model.as_ref()?, &spec.runner)?;
        Some(Failure::new(ErrorCode::CostLimitExceeded, message))
    })
}

/// Why no call of a phase may start, if none may.
pub(super) fn exhaustion(state: &RunState, phase: &str) -> Option<Failure> {
    // Gaps in an earlier run's figures cannot be mended, so only this run's hold it up.
    let (limits, usage, own) = (state.limits(), state.usage_with_reused(), state.usage());
    let in_phase = phase_spend(state, phase);
    let pool = pool(state);
    let token_budgets = [
        (limits.token_budget, usage.total(), "the token budget", "Resume with a higher --token-budget"),
        (limits.output_budget, own.output, "the output budget", "Resume with a higher --output-budget"),
        (
            pool.map(|(total, _)| total),
            pool.map_or(0, |(_, spent)| spent.output),
            TURN_BUDGET,
            "Ask the user, who can end a message with a new one, such as +500k, or resume with --no-budget",
        ),
        (
            in_phase.map(|(budget, _)| budget),
            in_phase.map_or(0, |(_, spent)| spent),
            "this phase's budget",
            "Raise it in the script, and resume with --script",
        ),
    ];
    for (budget, spent, name, fix) in token_budgets {
        let message = match budget {
            Some(budget) if spent >= budget => format!("{name} is used up ({spent} of {budget} tokens). {fix}"),
            Some(_) if own.unreported => unmetered(name),
            _ => continue,
        };
        return Some(Failure::new(ErrorCode::TokenBudgetExhausted, message));
    }
    if pool.is_some_and(|(_, spent)| spent.unreported) {
        return Some(Failure::new(ErrorCode::TokenBudgetExhausted, unmetered(TURN_BUDGET)));
    }

    let ceiling = limits.max_cost?;
    let message = if ceiling_is_reached(state) {
        format!("the cost ceiling is reached (${:.4} of ${ceiling}). Resume with a higher --max-cost", usage.cost)
    } else if own.unreported {
        unmetered("the cost ceiling")
    } else if own.unpriced {
        "a request's cost is not known, so the cost ceiling cannot be kept. Resume with --no-budget to go on without it"
            .into()
    } else {
        return None;
    };
    Some(Failure::new(ErrorCode::CostLimitExceeded, message))
}

/// Whether the calls of a phase are under any budget.
pub(super) fn applies(state: &RunState, phase: &str) -> bool {
    let limits = state.limits();
    limits.token_budget.is_some()
        || limits.max_cost.is_some()
        || tightest_output_budget(state).is_some()
        || phase_spend(state, phase).is_some()
}

pub(super) fn ceiling_is_reached(state: &RunState) -> bool {
    state.limits().max_cost.is_some_and(|ceiling| state.usage_with_reused().cost >= ceiling)
}

/// Every budget that the run has, and how much of it is used.
pub(crate) fn standings(state: &RunState) -> Vec<Budget> {
    let (run, limits, usage) = (state.header(), state.limits(), state.usage_with_reused());
    let budget = |kind: BudgetKind, limit, spent| Budget { kind: kind.into(), phase: None, limit, spent };
    let of_run = [
        limits.token_budget.map(|limit| budget(BudgetKind::Tokens, limit as f64, usage.total() as f64)),
        tightest_output_budget(state).map(|(limit, spent)| budget(BudgetKind::Output, limit as f64, spent as f64)),
        limits.max_cost.map(|limit| budget(BudgetKind::Cost, limit, usage.cost)),
    ];
    let of_phases = run.phases.iter().map(|phase| {
        let (limit, since) = phase_spend(state, &phase.title)?;
        // What later phases spend counts against the budget too, but no longer matters once this phase is over.
        let open = phase.counts.is_some_and(|counts| counts.queued + counts.running > 0);
        let spent =
            if open || phase.title == run.current_phase { since } else { phase.usage.unwrap_or_default().total() };
        Some(Budget { phase: Some(phase.title.clone()), ..budget(BudgetKind::Tokens, limit as f64, spent as f64) })
    });
    of_run.into_iter().chain(of_phases).flatten().collect()
}

/// A warning for a phase that has used most of its budget.
pub(super) fn warning(state: &RunState, phase: &str) -> Option<String> {
    let (budget, spent) = phase_spend(state, phase)?;
    (spent >= budget - budget / 5).then(|| format!("phase \"{phase}\" has used over 80% of its {budget}-token budget"))
}

/// A phase's budget, and all that the run has spent since it was set.
fn phase_spend(state: &RunState, phase: &str) -> Option<(u64, u64)> {
    let entered = state.phase_budget(phase)?;
    Some((entered.budget?, state.usage_with_reused().total().saturating_sub(entered.spent_before)))
}

fn unmetered(limit: &str) -> String {
    format!(
        "the provider did not report its token usage, so {limit} cannot be kept. Use a provider that does, or pass --no-budget"
    )
}
