//! Keys, requests and certificates. The host's openssl reads them, and only public parts leave it.

mod csr;
mod openssl;
mod private_key;
mod self_signed_cert;
mod signed;

use super::shared::Kind;

pub(super) const KINDS: &[Kind] = &[csr::KIND, private_key::KIND, self_signed_cert::KIND];
