//! What callers reach: the gRPC services and the web page.

pub(crate) mod grpc;
pub(crate) mod listener;
pub(crate) mod web;
