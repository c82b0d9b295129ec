//! Joining a cluster. The private key is made here, and stays here.

use std::time::Duration;

use anyhow::anyhow;
use muster_proto::enrolment_client::EnrolmentClient;
use muster_proto::{EnrolRequest, Role};
use rcgen::{KeyPair, PublicKeyData};

use crate::link::{PATIENCE, search};
use crate::{Backoff, Credentials, Token, is_transient, tls};

const TRIES: usize = 3;

/// What a would-be member says of itself.
pub struct Application<'a> {
    /// The roles that it can take on.
    pub roles: &'a [Role],
    /// None: `default_name`, with a number if that is taken.
    pub name: Option<&'a str>,
    pub default_name: &'a str,
    /// A controller's own.
    pub address: &'a str,
    /// Controllers to try beside those in the token.
    pub more_addresses: &'a [String],
}

/// The new member's credentials and, for a controller, the cluster key.
pub async fn enrol(
    token: &Token,
    application: Application<'_>,
) -> anyhow::Result<(Credentials, Vec<u8>)> {
    let key = KeyPair::generate()?;
    let request = EnrolRequest {
        secret: token.0.secret.clone(),
        roles: application.roles.iter().map(|&role| role.into()).collect(),
        public_key: key.subject_public_key_info(),
        name: application
            .name
            .unwrap_or(application.default_name)
            .to_owned(),
        any_name: application.name.is_none(),
        address: application.address.to_owned(),
        is_browser: false,
    };
    let addresses = [application.more_addresses, &token.0.controllers].concat();
    let failed = |status: tonic::Status| anyhow!("enrolment failed: {}", status.message());
    let mut backoff = Backoff::up_to(Duration::from_secs(1));
    let mut tries = 0;
    loop {
        let config = tls::client(&token.0.authorities, None)?;
        let leader = search::find_leader(&addresses, config, PATIENCE)
            .await
            .map_err(|it| failed(it.error))?;
        tries += 1;
        match EnrolmentClient::new(leader.channel)
            .enrol(request.clone())
            .await
        {
            Ok(reply) => {
                let mut enrolled = reply.into_inner();
                let cluster_key = std::mem::take(&mut enrolled.cluster_key);
                return Ok((
                    Credentials::new(enrolled, &key, leader.location.controllers),
                    cluster_key,
                ));
            }
            Err(error) if is_transient(&error) && tries < TRIES => backoff.pause().await,
            Err(error) => return Err(failed(error)),
        }
    }
}
