//! A client's address, behind trusted proxies.

use std::net::IpAddr;

use crate::config::Network;

/// The nearest address that is not one of our proxies. Anything further out is the client's word.
pub(super) fn client_address(
    proxies: &[Network],
    peer: IpAddr,
    forwarded_for: &str,
) -> Option<IpAddr> {
    let is_proxy =
        |addr: IpAddr| proxies.iter().any(|network| network.0.contains(&addr.to_canonical()));
    let mut hops = forwarded_for.rsplit(',').map_while(|hop| hop.trim().parse().ok());
    let mut client = hops.next().filter(|_| is_proxy(peer))?;
    while is_proxy(client)
        && let Some(further) = hops.next()
    {
        client = further;
    }
    Some(client)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_trusted_proxy_is_believed() {
        let proxies = ["127.0.0.0/24".parse().unwrap()];
        let cases = [
            ("127.0.0.1", "192.0.2.7", Some("192.0.2.7")),
            ("::ffff:127.0.0.1", "192.0.2.7", Some("192.0.2.7")),
            ("127.0.0.1", "198.51.100.1, 192.0.2.7, 127.0.0.2", Some("192.0.2.7")),
            ("127.0.0.1", "nonsense", None),
            ("127.0.1.1", "192.0.2.7", None),
        ];
        for (peer, header, expected) in cases {
            let expected = expected.map(|addr| addr.parse().unwrap());
            assert_eq!(
                client_address(&proxies, peer.parse().unwrap(), header),
                expected,
                "{header}"
            );
        }
    }
}
