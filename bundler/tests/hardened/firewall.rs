//! firewalld and ufw, with a client on another address.

use crate::product::product;

const LAN: &str = "ip netns add lan; ip link add eth0 type veth peer name eth0 netns lan
    ip address add 192.0.2.1/24 dev eth0; ip link set eth0 up
    ip -n lan address add 192.0.2.2/24 dev eth0; ip -n lan link set eth0 up";

/// The site has opened 8090 itself. `rules` prints all that the firewall has, and `reload` reads it again.
fn opens_only_with_consent_and_closes_only_its_own(name: &str, [start, rules, reload, stop]: [&str; 4]) {
    let project = product();
    let serves = |port: u16| project.shell(&format!("ip netns exec lan curl -sm 2 192.0.2.1:{port}")).stdout == "hello";
    project.does(&format!("{LAN}; {start}"));
    let before = project.does(rules).stdout;

    project.does("knarr build knarr.ron --key key --probe -o probe.run");
    let closed = format!("{name} keeps port 8080 closed to other machines: give --set firewall.open=true");
    project.does("./probe.run --trust key.pub").says(&format!("Hardening: {name} is running")).says(&closed);
    project.does("./1.run --trust key.pub --yes").says(&closed).says("port 5140/udp closed").lacks("8090 closed");
    assert!(!serves(8080) && project.does(rules).stdout == before);

    project.does("site-ctl configure --set firewall.open=true --yes").says(&format!("open port 8080 in {name}"));
    assert!(serves(8080));
    project.does(reload);
    assert!(serves(8080));
    project.does("site-ctl install --yes").says("nothing to do").lacks("closed to");
    project.does("! site-ctl install 3.run --set port=8081 --yes");
    assert!(serves(8080) && !project.does(rules).stdout.contains("8081"));
    project.does("site-ctl install 2.run --set port=8081 --yes");
    assert!(serves(8081) && !project.does(rules).stdout.contains("8080"));

    project.does("site-ctl uninstall --purge --yes; test ! -e /var/lib/knarr/firewall");
    assert_eq!(project.does(rules).stdout, before);
    project.does(&format!("{stop}; ip link delete eth0; ip netns delete lan; rm /var/lib/knarr/trust.json"));
}

#[test]
fn firewalld() {
    let start = "firewall-offline-cmd --add-port=8085-8095/tcp; systemctl start firewalld; firewall-cmd --state";
    let rules = "firewall-cmd --list-all; firewall-cmd --permanent --list-all";
    let commands = [start, rules, "firewall-cmd --reload", "systemctl stop firewalld"];
    opens_only_with_consent_and_closes_only_its_own("firewalld", commands);
}

#[test]
fn ufw() {
    let commands = ["ufw allow 8090; ufw logging off; ufw --force enable", "ufw status", "ufw reload", "ufw disable"];
    opens_only_with_consent_and_closes_only_its_own("ufw", commands);
}
