//! The rows of `budgets`.
