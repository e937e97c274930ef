//! How long a user's certificate lasts, and whether somebody has set its end.
//!
//! A certificate with exactly the default lifetime stands for access with no end, which its holder keeps by renewing
//! it. Any other lifetime was chosen, by `--valid-for` or by a CA, and its end is the end of the access. The certificate
//! itself thus tells the two apart, whichever client or release made it.

use std::time::Duration;

use crate::{Details, Expiry, Role, authority::BACKDATING};

const DEFAULT_LIFETIME: Duration = Duration::from_secs(365 * 86_400);

impl Details {
    /// The end that was set for a user's access. `None` if there is none, and for an admin or a node of the CA.
    pub fn set_end(&self) -> Option<Expiry> {
        let default_ms = (BACKDATING + DEFAULT_LIFETIME).as_millis() as i64;
        let is_chosen = self.expiry.0.saturating_sub(self.starts_ms) != default_ms;
        (self.role == Role::User && is_chosen).then_some(self.expiry)
    }
}

/// The lifetime of a new user's certificate. Unless one is asked for, it stays within the set end of whoever makes it.
pub fn user_lifetime(asked: Option<Duration>, makers_end: Option<Expiry>) -> Duration {
    let Some(chosen) = asked.or(makers_end.map(|end| end.left().min(DEFAULT_LIFETIME))) else {
        return DEFAULT_LIFETIME;
    };
    // A chosen lifetime must not pass for the default, even when it is as long. Certificates count whole seconds.
    let second = Duration::from_secs(1);
    if chosen.abs_diff(DEFAULT_LIFETIME) < second { DEFAULT_LIFETIME - second } else { chosen }
}
