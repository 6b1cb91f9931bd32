from crdtd.cli import main
from crdtd.testing import firewall

firewall.install()
main()
