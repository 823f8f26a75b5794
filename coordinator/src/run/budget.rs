//! Budgets: what a script reads of them, and whether they let another call start.

use convoke_proto::{ErrorCode, Failure};

use super::RunState;
use crate::script::BudgetReading;

/// What `budget` shows: the output budget when there is one, and otherwise the token budget.
pub(super) fn reading(state: &RunState) -> BudgetReading {
    match state.limits().output_budget {
        Some(total) => BudgetReading { total: Some(total), spent: state.usage().output },
        None => BudgetReading { total: state.limits().token_budget, spent: state.usage_with_reused().total() },
    }
}

/// Why a call of this phase may not start, if it may not.
pub(super) fn refusal(state: &RunState, phase: &str) -> Option<Failure> {
    let (limits, usage) = (state.limits(), state.usage_with_reused());
    let in_phase = phase_spend(state, phase);
    let token_budgets = [
        (limits.token_budget, usage.total(), "the token budget", "Resume with a higher --token-budget"),
        (limits.output_budget, state.usage().output, "the output budget", "Resume with a higher --output-budget"),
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
            Some(_) if usage.unreported => unmetered(name),
            _ => continue,
        };
        return Some(Failure::new(ErrorCode::TokenBudgetExhausted, message));
    }

    let ceiling = limits.max_cost?;
    let message = if usage.cost >= ceiling {
        format!("the cost ceiling is reached (${:.4} of ${ceiling}). Resume with a higher --max-cost", usage.cost)
    } else if usage.unreported {
        unmetered("the cost ceiling")
    } else if usage.unpriced {
        "a model has no known price, so the cost ceiling cannot be kept. Give its price under [models] in config.toml"
            .into()
    } else {
        return None;
    };
    Some(Failure::new(ErrorCode::CostLimitExceeded, message))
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
        "the provider did not report its token usage, so {limit} cannot be kept. Use a provider that does, or run without it"
    )
}
