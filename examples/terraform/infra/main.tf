terraform {
  required_providers {
    local = { source = "providers.example/hashicorp/local" }
  }
}

# Knarr fills these in.
variable "seed_image" { type = string }
variable "machine_dir" { type = string }

# The site's values.
variable "image" { type = string }
variable "ssh_port" { type = number }
variable "web_port" { type = number }

resource "local_file" "start" {
  filename = "${var.machine_dir}/start"
  content  = <<-END
    #!/bin/sh
    set -eu
    [ -e disk.qcow2 ] || qemu-img create -q -f qcow2 -F qcow2 -b "$IMAGE" disk.qcow2
    cp "$SEED" seed.img
    exec qemu-system-x86_64 -M q35 -accel tcg -cpu max -m 768 -display none -serial file:console.log \
      -drive if=virtio,file=disk.qcow2 -drive if=virtio,format=raw,file=seed.img -device virtio-rng-pci \
      -nic user,model=virtio,restrict=on,hostfwd=tcp:127.0.0.1:${var.ssh_port}-:22,hostfwd=tcp:127.0.0.1:${var.web_port}-:8080 \
      -daemonize -pidfile qemu.pid
  END
}

resource "terraform_data" "vm" {
  input = var.machine_dir

  provisioner "local-exec" {
    working_dir = var.machine_dir
    interpreter = ["sh"]
    command     = local_file.start.filename
    environment = { IMAGE = var.image, SEED = var.seed_image }
  }

  provisioner "local-exec" {
    when        = destroy
    working_dir = self.input
    command     = "[ ! -e qemu.pid ] || kill \"$(cat qemu.pid)\""
  }
}

output "ssh_host" { value = "127.0.0.1" }
output "ssh_port" { value = var.ssh_port }
output "url" { value = "http://127.0.0.1:${var.web_port}/" }
