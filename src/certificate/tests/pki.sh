# A site's authority, made with openssl: `root` signs `mid`, which signs servers.

ec_key() { openssl ecparam -genkey -name "${2:-prime256v1}" -out "$1.key"; }

# sign NAME ISSUER EXTENSIONS [OPTIONS] makes NAME.crt of NAME.key. $CLOCK can be a faketime command.
sign() {
    printf '%b\n' "$3" >extensions
    openssl req -new -key "$1.key" -subj "/O=Korp/CN=$1" -out "$1.csr"
    ${CLOCK-} openssl x509 -req -in "$1.csr" -CA "$2.crt" -CAkey "$2.key" -days 90 -extfile extensions -out "$1.crt" ${4-}
}

root() { openssl req -x509 -key "$1.key" -subj "/O=Korp/CN=${2:-$1}" -days 900 -out "$1.crt"; }

server() { sign "$1" "${2:-mid}" 'subjectAltName=DNS:*.korp.test,IP:127.0.0.1,IP:::1' "${3-}"; }

ec_key root && root root
ec_key mid && sign mid root basicConstraints=critical,CA:TRUE
ec_key web && server web
