//! Minimizing under constraints, by the primal-dual interior-point method of Wächter and Biegler (2006).
//!
//! | file | job |
//! |---|---|
//! | [`scaling`] | the problem in units that suit the method, counted and cut off by the budget |
//! | [`stage`] | what is being solved: the problem with slacks, or the search for a feasible point |
//! | [`kkt`], [`inertia`] | Newton's equations, and the shifts that make their step lead downhill |
//! | [`phase`] | an iterate with its barrier, and the step from it |
//! | [`filter`], [`search`], [`correction`], [`watchdog`] | which points are better, and how one is found |
//! | [`restoration`] | what to do when none is |
//! | [`optimality`] | when the run has converged |
//! | [`run`] | the loop |

mod correction;
mod filter;
mod inertia;
mod kkt;
mod optimality;
mod phase;
pub(crate) mod problem;
mod restoration;
mod run;
mod scaling;
mod search;
pub(crate) mod settings;
pub(crate) mod solution;
mod stage;
mod watchdog;
