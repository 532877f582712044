<?xml version="1.0" encoding="UTF-8"?>
<Envelope xmlns="http://schemas.dmtf.org/ovf/envelope/1" xmlns:ovf="http://schemas.dmtf.org/ovf/envelope/1"
    xmlns:rasd="http://schemas.dmtf.org/wbem/wscim/1/cim-schema/2/CIM_ResourceAllocationSettingData"
    xmlns:vssd="http://schemas.dmtf.org/wbem/wscim/1/cim-schema/2/CIM_VirtualSystemSettingData"
    xmlns:vmw="http://www.vmware.com/schema/ovf">
  <References>${{ files }}
  </References>
  <DiskSection>
    <Info>The system, the installer, and the data</Info>${{ disks }}
  </DiskSection>
  <NetworkSection>
    <Info>The networks</Info>
    <Network ovf:name="VM Network"><Description>The network on which the apps are reached</Description></Network>
  </NetworkSection>
  <VirtualSystem ovf:id="${{ name }}">
    <Info>An appliance that installs itself at its first boot</Info>
    <Name>${{ name }}</Name>
    <OperatingSystemSection ovf:id="101" vmw:osType="other3xLinux64Guest"><Info>Linux</Info></OperatingSystemSection>
    <VirtualHardwareSection ovf:transport="com.vmware.guestInfo iso">
      <Info>The hardware</Info>
      <System>
        <vssd:ElementName>Virtual Hardware Family</vssd:ElementName>
        <vssd:InstanceID>0</vssd:InstanceID>
        <vssd:VirtualSystemIdentifier>${{ name }}</vssd:VirtualSystemIdentifier>
        <vssd:VirtualSystemType>vmx-13</vssd:VirtualSystemType>
      </System>${{ items }}
      <vmw:Config ovf:required="false" vmw:key="firmware" vmw:value="${{ firmware }}"/>
    </VirtualHardwareSection>
    <ProductSection ovf:required="false">
      <Info>What the first boot asks</Info>
      <Product>${{ name }}</Product>
      <Version>${{ version }}</Version>${{ properties }}
    </ProductSection>
  </VirtualSystem>
</Envelope>
