use std::{iter::Sum, ops::AddAssign};

use crate::{PoolSpend, Usage};

impl Usage {
    pub fn total(&self) -> u64 {
        self.input.saturating_add(self.output).saturating_add(self.cache_read).saturating_add(self.cache_write)
    }

    /// The cost, unless part of it is unknown.
    pub fn known_cost(&self) -> Option<f64> {
        (!self.unpriced && !self.unreported).then_some(self.cost)
    }

    /// What has been added to a running total since it stood at `earlier`.
    pub fn since(&self, earlier: &Self) -> Self {
        Self {
            input: self.input.saturating_sub(earlier.input),
            output: self.output.saturating_sub(earlier.output),
            cache_read: self.cache_read.saturating_sub(earlier.cache_read),
            cache_write: self.cache_write.saturating_sub(earlier.cache_write),
            cost: (self.cost - earlier.cost).max(0.0),
            ..*self
        }
    }
}

// The counts are a provider's word, so they saturate rather than overflow.
impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input = self.input.saturating_add(other.input);
        self.output = self.output.saturating_add(other.output);
        self.cache_read = self.cache_read.saturating_add(other.cache_read);
        self.cache_write = self.cache_write.saturating_add(other.cache_write);
        self.cost += other.cost;
        self.unpriced |= other.unpriced;
        self.unreported |= other.unreported;
    }
}

impl Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |mut sum, part| {
            sum += part;
            sum
        })
    }
}

impl Sum for PoolSpend {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |sum, part| Self {
            output: sum.output.saturating_add(part.output),
            unreported: sum.unreported || part.unreported,
        })
    }
}
