//! Gives coding agents their hands without giving them the machine.
