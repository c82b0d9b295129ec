//! Scheduled checks, their history and their alerts.
