//! `conn3x_tls_csr`: a certificate request, against its key and its names.

use x509_parser::prelude::{FromDer, ParsedExtension, X509CertificationRequest};

use super::openssl::{self, Content};
use super::signed::{self, Signed};
use crate::kinds::shared::{Findings, Kind, Observed, Refreshed, Stored, Tested};
use crate::probe::{Facts, Read, command};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_tls_csr",
    attributes: &[
        "common_name",
        "csr_pem",
        "dns_names",
        "ip_addresses",
        "key_path",
    ],
    shared_attributes: openssl::ATTRIBUTES,
    reads: "Its signature, key and names; its mode and owners",
    tested: Tested::Real("OpenSSL"),
    read,
    ..Kind::DEFAULT
};

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let key = signed::ask_key(stored, facts);
    let mut findings = Findings::default();
    let public = openssl::read_own(stored, facts, Content::Request, &mut findings)?;
    if let Some(public) = &public {
        let (_, request) = X509CertificationRequest::from_der(&public.der)
            .map_err(|_| command::nonsense("openssl"))?;
        let mut extensions = request.requested_extensions().into_iter().flatten();
        let names = extensions.find_map(|extension| match extension {
            ParsedExtension::SubjectAlternativeName(names) => Some(names.general_names.as_slice()),
            _ => None,
        });
        let content = &request.certification_request_info;
        let signed = Signed {
            subject: &content.subject,
            key: &content.subject_pki,
            alternative_names: names.unwrap_or_default(),
            message: content.raw,
            algorithm: &request.signature_algorithm,
            signature: &request.signature_value,
        };
        signed.compare(stored, key?, &mut findings)?;
    }
    let mut observed = Observed::default();
    observed.set("csr_pem", public.map(|it| it.pem));
    findings.conclude_with(stored, observed)
}
