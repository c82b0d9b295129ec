//! `conn3x_tls_private_key`: a private key's type and size, and its public key.

use x509_parser::oid_registry as oid;
use x509_parser::prelude::{FromDer, SubjectPublicKeyInfo};
use x509_parser::public_key::PublicKey;

use super::openssl::{self, Content};
use crate::kinds::shared::{Findings, Kind, Observed, Refreshed, Stored, Tested};
use crate::probe::{Facts, Read};

pub(super) const KIND: Kind = Kind {
    name: "conn3x_tls_private_key",
    attributes: &["bits", "curve", "public_key_pem", "type"],
    shared_attributes: openssl::ATTRIBUTES,
    reads: "Its public key, with its type and size or curve; its mode and owners",
    tested: Tested::Real("OpenSSL"),
    read,
    ..Kind::DEFAULT
};

fn read(stored: Stored<'_>, facts: &Facts) -> Read<Refreshed> {
    let expected = match stored.choice("type", &["rsa", "ecdsa", "ed25519"])? {
        "rsa" => format!("rsa of {} bits", stored.integer("bits")?.unwrap_or(3072)),
        "ecdsa" => format!("ecdsa on {}", stored.argument("curve")?.unwrap_or("P-256")),
        other => other.to_owned(),
    };
    let mut findings = Findings::default();
    let public = openssl::read_own(stored, facts, Content::PrivateKey, &mut findings)?;
    if let Some(public) = &public {
        match describe(&public.der) {
            Some(found) => findings.compare("key", &expected, found.as_str()),
            None => findings.add_partial("key", &expected, "of another type or curve"),
        }
    }
    let mut observed = Observed::default();
    observed.set("public_key_pem", public.map(|it| it.pem));
    findings.conclude_with(stored, observed)
}

fn describe(der: &[u8]) -> Option<String> {
    let (_, key) = SubjectPublicKeyInfo::from_der(der).ok()?;
    match key.parsed().ok()? {
        _ if key.algorithm.algorithm == oid::OID_SIG_ED25519 => Some("ed25519".to_owned()),
        PublicKey::RSA(rsa) => {
            let unused = rsa.modulus.first()?.leading_zeros() as usize;
            Some(format!("rsa of {} bits", rsa.modulus.len() * 8 - unused))
        }
        PublicKey::EC(_) => {
            let curve = key.algorithm.parameters.as_ref()?.as_oid().ok()?;
            let curves = [
                ("P-256", oid::OID_EC_P256),
                ("P-384", oid::OID_NIST_EC_P384),
                ("P-521", oid::OID_NIST_EC_P521),
            ];
            let (name, _) = curves.iter().find(|(_, known)| *known == curve)?;
            Some(format!("ecdsa on {name}"))
        }
        _ => None,
    }
}
