//! The cluster's certificate authority.

use anyhow::Context;
use muster_link::{Certificate, random_bytes, tls};
use muster_proto::{Certificates, Role};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, SubjectPublicKeyInfo,
};
use time::OffsetDateTime;

use crate::store::ledger::Ledger;
use crate::store::vault::{Vault, WRONG_KEY};
use crate::wire::{Authority, Member};

/// From 1970 to the end of 9999, which RFC 5280 has for "no end". So no wrong clock spoils one.
const AUTHORITY_VALIDITY: [i64; 2] = [0, 253_402_300_799];

/// A new authority. Those who trust only one of `earlier` can verify what it signs.
pub(crate) fn create(vault: &Vault, earlier: &[Authority]) -> anyhow::Result<Authority> {
    let key = KeyPair::generate()?;
    let mut params = params(
        &format!("muster authority {}", hex::encode(random_bytes::<4>())),
        AUTHORITY_VALIDITY,
    )?;
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let bridges = earlier.iter().map(|previous| {
        anyhow::Ok(
            params
                .signed_by(&key, &issuer(vault, previous)?)?
                .der()
                .to_vec(),
        )
    });
    Ok(Authority {
        certificate: params.self_signed(&key)?.der().to_vec(),
        sealed_key: vault.seal(key.serialize_der()),
        bridges: bridges.collect::<Result<_, _>>()?,
        exposed_ms: 0,
    })
}

/// The certificate names the member for people's sake. What it may do is in the ledger.
pub(crate) fn certify(
    vault: &Vault,
    ledger: &Ledger,
    member: &Member,
    lifetime_seconds: u32,
) -> anyhow::Result<Certificates> {
    let signer = ledger
        .records
        .authorities
        .first()
        .context("the cluster has no authority")?;
    let mut params = params(&member.name, Certificate::validity(lifetime_seconds.into()))?;
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
    if member.role() == Role::Controller {
        params
            .extended_key_usages
            .push(ExtendedKeyUsagePurpose::ServerAuth);
        let host = member
            .address
            .rsplit_once(':')
            .map_or("", |(host, _)| host.trim_matches(['[', ']']));
        params.subject_alt_names =
            CertificateParams::new([tls::CONTROLLER_NAME, host].map(str::to_owned))?
                .subject_alt_names;
    }
    let own = params.signed_by(
        &SubjectPublicKeyInfo::from_der(&member.public_key)?,
        &issuer(vault, signer)?,
    )?;
    let authorities = ledger.authorities_for(member.role());
    let mut chain = vec![own.der().to_vec()];
    chain.extend(signer.bridges.iter().cloned());
    if member.role() == Role::Controller {
        // A member that has not renewed looks for the authority that it knows among those that are sent.
        chain.extend(
            ledger
                .authorities()
                .into_iter()
                .filter(|it| !authorities.contains(it)),
        );
    }
    Ok(Certificates { chain, authorities })
}

fn issuer(vault: &Vault, authority: &Authority) -> anyhow::Result<Issuer<'static, KeyPair>> {
    let key = vault.open(&authority.sealed_key).context(WRONG_KEY)?;
    Ok(Issuer::from_ca_cert_der(
        &authority.certificate.as_slice().into(),
        KeyPair::try_from(key)?,
    )?)
}

fn params(name: &str, validity: [i64; 2]) -> anyhow::Result<CertificateParams> {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    params.serial_number = Some(random_bytes::<16>().to_vec().into());
    let [start, end] = validity.map(OffsetDateTime::from_unix_timestamp);
    params.not_before = start?;
    params.not_after = end?;
    Ok(params)
}
