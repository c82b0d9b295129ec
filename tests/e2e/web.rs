//! The web page, the JSON API and monitoring.
