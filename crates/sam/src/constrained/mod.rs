//! Minimizing under constraints, by the primal-dual interior-point method of Wächter and Biegler (2006).
//!
//! | file | job |
//! |---|---|
//! | [`units`], [`start`], [`warm`] | the size of each variable, and the first iterate |
//! | [`scaling`] | the problem in units that suit the method, counted and cut off by the budget |
//! | [`stage`] | what is being solved: the problem with slacks, or the search for a feasible point |
//! | [`kkt`], [`inertia`] | Newton's equations, and the shifts that make their step lead downhill |
//! | [`phase`] | an iterate with its barrier, and the step from it |
//! | [`filter`], [`search`], [`correction`], [`watchdog`] | which points are better, and how one is found |
//! | [`restoration`] | what to do when none is |
//! | [`optimality`], [`model`], [`endgame`] | when the run has converged |
//! | [`descent`] | the look for a way down from there |
//! | [`run`], [`report`] | the loop, and what the caller sees of it |

mod correction;
mod descent;
mod endgame;
mod filter;
mod inertia;
mod kkt;
mod model;
mod optimality;
mod phase;
pub(crate) mod problem;
mod report;
mod restoration;
mod run;
mod scaling;
mod search;
pub(crate) mod settings;
pub(crate) mod solution;
mod stage;
mod start;
mod units;
mod warm;
mod watchdog;
