//! `conn3x_tls_self_signed_cert`: a certificate, against its key, its names and the calendar.

use jiff::Timestamp;
use x509_parser::prelude::{FromDer, X509Certificate};

use super::openssl::{self, Content};
use super::signed::{self, Signed};
use crate::kinds::shared::{Findings, Kind, Observed, Refreshed, Stored, Tested};
use crate::probe::{Facts, Read, command};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_tls_self_signed_cert",
    attributes: &[
        "cert_pem",
        "common_name",
        "days",
        "dns_names",
        "ip_addresses",
        "key_path",
        "not_after",
        "renew_before_days",
    ],
    shared_attributes: openssl::ATTRIBUTES,
    reads: "Its signature, key and names; how long it still holds, by the agent's clock; its mode and owners",
    tested: Tested::Real("OpenSSL"),
    read,
    ..Kind::DEFAULT
};

const SECONDS_A_DAY: i64 = 24 * 60 * 60;

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let days = stored
        .integer("renew_before_days")?
        .filter(|days| *days != 0)
        .unwrap_or(30);
    let key = signed::ask_key(stored, facts);
    let mut findings = Findings::default();
    let public = openssl::read_own(stored, facts, Content::Certificate, &mut findings)?;
    let mut not_after = None;
    if let Some(public) = &public {
        let (_, certificate) =
            X509Certificate::from_der(&public.der).map_err(|_| command::nonsense("openssl"))?;
        let names = certificate.subject_alternative_name().ok().flatten();
        let signed = Signed {
            subject: certificate.subject(),
            key: certificate.public_key(),
            alternative_names: names.map_or(&[], |it| &it.value.general_names),
            message: certificate.tbs_certificate.as_ref(),
            algorithm: &certificate.signature_algorithm,
            signature: &certificate.signature_value,
        };
        signed.compare(stored, key?, &mut findings)?;

        let end = certificate.validity().not_after.timestamp();
        let end_text = Timestamp::from_second(end)
            .unwrap_or(Timestamp::MAX)
            .strftime("%FT%TZ")
            .to_string();
        if end - facts.now.as_second() <= days.saturating_mul(SECONDS_A_DAY) {
            findings.add("expiry", &format!("more than {days} days away"), &end_text);
        }
        not_after = Some(end_text);
    }
    let mut observed = Observed::default();
    observed.set("cert_pem", public.map(|it| it.pem));
    observed.set("not_after", not_after);
    findings.conclude_with(stored, observed)
}
